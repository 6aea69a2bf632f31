{{/* The name of the release's objects. It begins with a letter, as a Service's must. */}}
{{- define "isotune.name" -}}
{{- if and (contains "isotune" .Release.Name) (regexMatch "^[a-z]" .Release.Name) -}}
{{- .Release.Name | replace "." "-" -}}
{{- else -}}
{{- printf "isotune-%s" .Release.Name | replace "." "-" -}}
{{- end -}}
{{- end -}}

{{- define "isotune.selector" -}}
app.kubernetes.io/name: isotune
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end -}}

{{- define "isotune.ownLabels" -}}
{{ include "isotune.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "isotune.labels" -}}
{{- include "isotune.labelsWith" (list . dict) -}}
{{- end -}}

{{/* For what holds users' data. Argo CD ignores Helm's policy, and has its own. */}}
{{- define "isotune.neverDeleted" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end -}}

{{/* Takes (list $ LABELS). The release's own labels win. */}}
{{- define "isotune.labelsWith" -}}
{{- merge (include "isotune.ownLabels" (first .) | fromYaml) (last . | default dict) ((first .).Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* Takes (list $ "operator") or (list $ "runner"). */}}
{{- define "isotune.image" -}}
{{- $root := first . -}}
{{- $images := $root.Values.images -}}
{{- $tag := $images.tag | default $root.Chart.AppVersion -}}
{{- $made := printf "%s/isotune-%s:%s" (trimSuffix "/" $images.registry) (last .) $tag -}}
{{- (get $root.Values (last .)).image | default $made -}}
{{- end -}}

{{- define "isotune.claim" -}}
{{- .Values.persistence.existingClaim | default (printf "%s-ledger" (include "isotune.name" .)) -}}
{{- end -}}

{{- define "isotune.backupClaim" -}}
{{- .Values.backup.existingClaim | default (printf "%s-backups" (include "isotune.name" .)) -}}
{{- end -}}

{{/* Empty unless runners get their GPU through a claim. */}}
{{- define "isotune.deviceClass" -}}
{{- if eq (.Values.gpuAllocation | default "") "dra" -}}
{{- .Values.gpuDeviceClass | default "gpu.nvidia.com" -}}
{{- end -}}
{{- end -}}
