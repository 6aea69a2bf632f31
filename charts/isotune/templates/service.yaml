apiVersion: v1
kind: Service
metadata:
  name: {{ include "isotune.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
spec:
  {{- if eq (int (.Values.operator.replicas | default 1)) 1 }}
  # An operator that has lost its watches is not ready, but it still takes reports and has metrics.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "isotune.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: ledger, port: 8081, targetPort: ledger}
    - {name: results, port: 8082, targetPort: results}
