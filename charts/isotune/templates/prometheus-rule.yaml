{{- $rule := .Values.prometheusRule | default dict }}
{{- if $rule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "isotune.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labelsWith" (list . $rule.labels) | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
