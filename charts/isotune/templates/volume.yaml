{{- if not (or .Values.persistence.existingClaim .Values.database.urlSecret.name) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "isotune.claim" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labelsWith" (list . .Values.persistence.labels) | nindent 4 }}
  annotations:
    {{- merge (include "isotune.neverDeleted" . | fromYaml) (.Values.persistence.annotations | default dict) | toYaml | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- if kindIs "string" .Values.persistence.storageClassName }}
  storageClassName: {{ .Values.persistence.storageClassName | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
