{{- if gt (int (.Values.operator.replicas | default 1)) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "isotune.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that cannot start must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "isotune.selector" . | nindent 6 }}
{{- end }}
