{{- if and .Values.daemon.enabled .Values.fleet.enabled }}
{{- fail "the daemon and the fleet would run the same syncs and pass the request bound: enable one in each release" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  agent.yaml: {{ dict "datasetRoot" (.Values.project.datasetRoot | default "datasets") "defaults" .Values.project.defaults | toYaml | quote }}
{{- range $folder := list "sources" "syncs" "webhooks" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ $folder }}
  labels: {{- include "agent.labels" $ | nindent 4 }}
data:
  {{- range $name, $text := get $.Values.project $folder }}
  {{- if not (kindIs "string" $text) }}
  {{- fail (printf "project.%s.%s must be the file's text: use --set-file or a block scalar" $folder $name) }}
  {{- end }}
  {{ print $name ".yaml" | quote }}: {{ toJson $text }}
  {{- end }}
{{- end }}
