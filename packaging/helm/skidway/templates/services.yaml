{{- include "skidway.check" . -}}
{{- $name := include "skidway.name" . -}}
{{- $external := .Values.external -}}
# Where clients ask first.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "skidway.labels" . | nindent 4 }}
spec:
  selector: {{- include "skidway.selector" . | nindent 4 }}
  ports:
    - {name: clients, port: 9092, targetPort: clients}
---
# Gives each pod its name, also before it is ready: it can only get so by talking to the others.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "skidway.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "skidway.selector" . | nindent 4 }}
  ports:
    - {name: clients, port: 9092, targetPort: clients}
    - {name: quorum, port: 9093, targetPort: quorum}
    - {name: admin, port: 9644, targetPort: admin}
{{- if $external.type }}
{{- range $ordinal := until (int .Values.replicas) }}
{{- $host := "" }}
{{- if $external.hosts }}{{ $host = index $external.hosts $ordinal }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $ordinal }}-external
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "skidway.labels" $ | nindent 4 }}
  {{- with $external.annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ $value | replace "{host}" $host | quote }}
    {{- end }}
  {{- end }}
spec:
  type: {{ $external.type }}
  # A pod that lags in one partition still leads others.
  publishNotReadyAddresses: true
  selector:
    {{- include "skidway.selector" $ | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $ordinal }}
  ports:
    - name: external
      port: {{ $external.port }}
      targetPort: external
      {{- if eq $external.type "NodePort" }}
      nodePort: {{ add $external.firstNodePort $ordinal }}
      {{- end }}
{{- end }}
{{- end }}
