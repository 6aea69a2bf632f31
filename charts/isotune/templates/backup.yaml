{{- $backup := .Values.backup | default dict }}
{{- if $backup.schedule }}
{{- if .Values.database.urlSecret.name }}
{{- fail "backup.schedule: it copies the SQLite ledger; leave it empty, and use PostgreSQL's own backups" }}
{{- end }}
{{- $operator := .Values.operator }}
{{- if not $backup.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "isotune.backupClaim" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
  annotations:
    {{- include "isotune.neverDeleted" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- if kindIs "string" .Values.persistence.storageClassName }}
  storageClassName: {{ .Values.persistence.storageClassName | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ $backup.size | default "20Gi" }}
---
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "isotune.name" . | trunc 45 | trimSuffix "-" }}-backup
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
spec:
  schedule: {{ $backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            {{- /* Another component, or the Service would send it the runners' calls. */}}
            {{- $labels := include "isotune.labelsWith" (list . $operator.podLabels) | fromYaml }}
            {{- set $labels "app.kubernetes.io/component" "backup" | toYaml | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          {{- with $operator.podSecurityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- range $field := list "imagePullSecrets" "tolerations" "priorityClassName" }}
          {{- with get $operator $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          # The volumes are attached to the operator's node, and SQLite's locks hold only there.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      {{- include "isotune.selector" . | nindent 22 }}
          containers:
            - name: backup
              image: {{ include "isotune.image" (list . "operator") | quote }}
              imagePullPolicy: {{ .Values.images.pullPolicy }}
              command: [python, -m, isotune.ledger, backup, --to=/backups, --keep={{ $backup.keep | default 7 }}]
              env:
                - {name: ISOTUNE_DATABASE, value: "sqlite:////data/ledger.db"}
              resources:
                requests: {cpu: 50m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: backups, mountPath: /backups}
          volumes:
            - name: data
              persistentVolumeClaim:
                claimName: {{ include "isotune.claim" . | quote }}
            - name: backups
              persistentVolumeClaim:
                claimName: {{ include "isotune.backupClaim" . | quote }}
{{- end }}
