{{- $lake := not (empty .Values.lake.url) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-dashboard
spec:
  sessionAffinity: ClientIP  # a download comes from the replica that drew the page
  selector: {{- include "tailgate.labels" (dict "root" . "role" (ternary "dashboard" "server" $lake)) | nindent 4 }}
  ports:
    - {name: http, port: 8501}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-otlp
spec:
  selector: {{- include "tailgate.labels" (dict "root" . "role" (ternary "receive" "server" $lake)) | nindent 4 }}
  ports:
    - {name: http, port: 4318}
    - {name: grpc, port: 4317}
{{- if $lake }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-scheduler
spec:
  selector: {{- include "tailgate.labels" (dict "root" . "role" "scheduler") | nindent 4 }}
  ports:
    - {name: dask, port: 8786}
{{- end }}
