{{- if .Values.fleet.enabled }}
{{- if not (regexMatch "^(s3a?|gs|az|abfss?)://" .Values.project.datasetRoot) }}
{{- fail "the fleet's pods keep nothing: set project.datasetRoot to an object store" }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "agent.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.fleet.schedule | quote }}
  timeZone: {{ .Values.fleet.timeZone | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: {{ int .Values.fleet.shards }}
      parallelism: {{ int .Values.fleet.parallelism }}
      backoffLimitPerIndex: 2
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          # Another try mends neither the configuration nor a refused logon.
          - action: FailIndex
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        metadata:
          labels: {{- include "agent.labels" . | nindent 12 }}
        spec:
          restartPolicy: Never
          {{- include "agent.pod" . | nindent 10 }}
            - {name: state, emptyDir: {}}
          containers:
            - {{- include "agent.container" . | nindent 14 }}
                - name: SHARD
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
              args: [sync, syncs/, --json, --shard, "$(SHARD)/{{ int .Values.fleet.shards }}", --workers, "{{ int .Values.fleet.parallelism }}"]
              resources: {{ toJson .Values.fleet.resources }}
{{- end }}
