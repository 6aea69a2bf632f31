{{- range .Values.namespaces }}
{{- /* Only ClusterRoles aggregate, so these are for an administrator to bind. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "isotune.name" $ }}-view
  namespace: {{ . | quote }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
rules:
  - apiGroups: [isotune.dev]
    resources: [tuningruns]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "isotune.name" $ }}-edit
  namespace: {{ . | quote }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
rules:
  - apiGroups: [isotune.dev]
    resources: [tuningruns]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- else }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "isotune.name" . }}-view
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [isotune.dev]
    resources: [tuningruns]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "isotune.name" . }}-edit
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [isotune.dev]
    resources: [tuningruns]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
---
# The results port answers only to the key in a run's status, so of those who may reach it, whoever
# may get a run may read its trials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "isotune.name" . }}-results
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["{{ include "isotune.name" . }}:results"]
    verbs: [get]
{{- /* With --reuse-values, a release that began without this value still has none. */}}
{{- $anyone := list (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" "system:authenticated") }}
{{- with ternary (.Values.results | default dict).subjects $anyone (hasKey .Values "results") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "isotune.name" $ }}-results
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "isotune.name" $ }}-results
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
