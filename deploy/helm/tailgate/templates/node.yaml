{{- if not .Values.lake.url }}
{{- $pod := dict "root" . "role" "server" "resources" .Values.resources }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote .Release.Name }}
spec:
  replicas: 1  # one process owns the file
  serviceName: {{ .Release.Name }}-dashboard
  selector:
    matchLabels: {{- include "tailgate.labels" $pod | nindent 6 }}
  template: {{- include "tailgate.pod" $pod | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.storage.size }}}}
{{- end }}
