{{- define "isotune.namespacedRules" }}
  # It deletes a run only for ttlSecondsAfterFinished.
  - apiGroups: [isotune.dev]
    resources: [tuningruns]
    verbs: [get, list, watch, delete]
  - apiGroups: [isotune.dev]
    resources: [tuningruns/status]
    verbs: [patch, update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # For the files that a run names.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  # To say that a run's queue does not exist.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [get]
  {{- if include "isotune.deviceClass" . }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create]
  {{- end }}
{{- end }}
{{- $role := printf "%s-operator" (include "isotune.name" .) }}
{{- /* Several releases of one name may each serve their own namespaces. */}}
{{- $clusterRole := ternary $role (printf "%s-%s" $role .Release.Namespace) (empty .Values.namespaces) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "isotune.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $account := .Values.serviceAccount | default dict }}
  labels:
    {{- include "isotune.labelsWith" (list . $account.labels) | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
rules:
  # The ledger learns from a runner's token which pod is calling.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if not .Values.namespaces }}
  # To say that only shared GPUs exist, and to learn how labels spell a model. Runs work without it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  {{- if include "isotune.deviceClass" . }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  {{- end }}
  {{- include "isotune.namespacedRules" . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $clusterRole }}
subjects:
  - kind: ServiceAccount
    name: {{ include "isotune.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ . | quote }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
rules:
  {{- include "isotune.namespacedRules" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ . | quote }}
  labels:
    {{- include "isotune.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "isotune.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
