{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "skidway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "skidway.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # The alerts look for the job `skidway`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "skidway.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
{{- end }}
