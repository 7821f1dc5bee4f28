apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-budgets
data:
  budgets.toml: {{ toJson .Values.budgets }}
