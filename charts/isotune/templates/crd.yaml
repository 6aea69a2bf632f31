{{- /* A template, because `helm upgrade` never touches a chart's crds/ folder. */ -}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/tuningruns.isotune.dev.yaml" | fromYaml }}
{{- /* Deleting the CRD would delete every TuningRun with it. */ -}}
{{- $kept := include "isotune.neverDeleted" . | fromYaml }}
{{- $labels := include "isotune.labels" . | fromYaml }}
{{- $_ := merge $crd.metadata (dict "annotations" $kept "labels" $labels) }}
{{ toYaml $crd }}
{{- end }}
