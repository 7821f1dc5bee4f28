{{- if .Values.lake.url }}
{{- if not (hasPrefix "s3://" .Values.lake.url) }}
{{- fail "pods share no folder; set lake.url to s3://bucket/prefix" }}
{{- end }}
{{- range $role, $settings := .Values.lake.roles }}
{{- $pod := dict "root" $ "role" $role "resources" $settings.resources }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  {{- if has $role (list "scheduler" "attribute") }}
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ $settings.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "tailgate.labels" $pod | nindent 6 }}
  template: {{- include "tailgate.pod" $pod | nindent 4 }}
{{- end }}
{{- end }}
