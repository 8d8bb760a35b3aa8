{{- if and .Values.disruptionBudget (gt (int .Values.replicas) 1) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "skidway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "skidway.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "skidway.selector" . | nindent 6 }}
{{- end }}
