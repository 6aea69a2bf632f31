{{- $dashboards := .Values.dashboards | default dict }}
{{- if $dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "isotune.name" . }}-dashboards
  namespace: {{ $dashboards.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labelsWith" (list . $dashboards.labels) | nindent 4 }}
  {{- with $dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
