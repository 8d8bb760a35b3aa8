{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "skidway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "skidway.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "skidway.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9092
        {{- if .Values.external.type }}
        - port: 9094
        {{- end }}
    - ports: [{port: 9093}]
      from:
        - podSelector:
            matchLabels: {{- include "skidway.selector" . | nindent 14 }}
    {{- /* An empty list would let everyone in. A kubelet's probes pass without a rule. */}}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: 9644}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
