{{- include "skidway.check" . -}}
{{- $name := include "skidway.name" . -}}
{{- $external := .Values.external -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "skidway.labels" . | nindent 4 }}
data:
  {{- range $ordinal := until (int .Values.replicas) }}
  {{- $advertised := printf "INTERNAL://%s-%d.%s:9092" $name $ordinal (include "skidway.domain" $) }}
  {{- if $external.type }}
  {{- $host := "${env:HOST_IP}" }}
  {{- if $external.hosts }}{{ $host = index $external.hosts $ordinal }}{{ end }}
  {{- $port := ternary (add $external.firstNodePort $ordinal) (int $external.port) (eq $external.type "NodePort") }}
  {{- $advertised = printf "%s,EXTERNAL://%s:%d" $advertised $host $port }}
  {{- end }}
  {{ $name }}-{{ $ordinal }}.properties: |
    node.id={{ $ordinal }}
    advertised.listeners={{ $advertised }}
    {{- include "skidway.properties" $ | nindent 4 }}
  {{- end }}
