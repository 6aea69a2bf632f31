{{- $operator := .Values.operator }}
{{- $secret := .Values.database.urlSecret }}
{{- $replicas := int ($operator.replicas | default 1) }}
{{- if and (gt $replicas 1) (not $secret.name) }}
{{- fail "operator.replicas: several replicas need PostgreSQL; set database.urlSecret.name, or keep to 1" }}
{{- end }}
{{- $runner := dict }}
{{- range $field, $value := .Values.runner }}
{{- if $value }}{{ $_ := set $runner $field $value }}{{ end }}
{{- end }}
{{- $_ := set $runner "image" (include "isotune.image" (list . "runner")) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "isotune.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    {{- if gt $replicas 1 }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # The old pod must let go of the ledger's volume before the new one starts.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "isotune.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "isotune.labelsWith" (list . $operator.podLabels) | nindent 8 }}
      {{- with $operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "isotune.name" . }}
      # The Service would otherwise add variables of its own that begin with ISOTUNE_.
      enableServiceLinks: false
      {{- with $operator.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- with get $operator $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if gt $replicas 1 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "isotune.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "isotune.image" (list . "operator") | quote }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          env:
            - name: ISOTUNE_DATABASE
              {{- if $secret.name }}
              valueFrom:
                secretKeyRef: {{ toJson $secret }}
              {{- else }}
              value: sqlite:////data/ledger.db
              {{- end }}
            - name: ISOTUNE_NAMESPACE
              value: {{ .Release.Namespace | quote }}
            - name: ISOTUNE_NAMESPACES
              value: {{ join " " .Values.namespaces | quote }}
            - name: ISOTUNE_GPU_RESOURCE
              value: {{ .Values.gpuResource | quote }}
            - name: ISOTUNE_RETENTION
              value: {{ .Values.retention | quote }}
            - name: ISOTUNE_SERVICE
              value: {{ include "isotune.name" . }}
            - name: ISOTUNE_RUNNER_DEFAULTS
              value: {{ toJson $runner | quote }}
            - name: ISOTUNE_RUNNER_PULL_POLICY
              value: {{ .Values.images.pullPolicy }}
            - name: ISOTUNE_NAMESPACE_QUOTA
              value: {{ .Values.namespaceQuota | default "" | quote }}
            - name: ISOTUNE_SERVICE_ACCOUNTS
              value: {{ join " " .Values.allowedServiceAccounts | quote }}
            {{- if $secret.name }}
            - name: ISOTUNE_LEASE
              value: {{ include "isotune.name" . }}
            {{- end }}
            {{- with include "isotune.deviceClass" . }}
            - name: ISOTUNE_DEVICE_CLASS
              value: {{ . | quote }}
            {{- end }}
            {{- with $operator.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: ledger, containerPort: 8081}
            - {name: results, containerPort: 8082}
          {{- if gt $replicas 1 }}
          # It goes on answering until the nodes have stopped sending it new connections.
          lifecycle:
            preStop:
              exec: {command: [sleep, "3"]}
          {{- end }}
          # Migrating a large ledger takes a while, and must not be cut short.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          readinessProbe:
            {{- if gt $replicas 1 }}
            # A lost watch or database would take every replica out of the Service at once.
            tcpSocket: {port: ledger}
            {{- else }}
            httpGet: {path: /readyz, port: metrics}
            {{- end }}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $operator.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- if not $secret.name }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if (.Values.backup).schedule }}
            - {name: backups, mountPath: /backups}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- with $operator.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if not $secret.name }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ include "isotune.claim" . | quote }}
        {{- end }}
        {{- if (.Values.backup).schedule }}
        - name: backups
          persistentVolumeClaim:
            claimName: {{ include "isotune.backupClaim" . | quote }}
        {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with $operator.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
