{{/* Short enough for the suffixes that the Services and the StatefulSet's revisions add. */}}
{{- define "skidway.name" -}}
{{- $name := ternary .Release.Name (printf "%s-skidway" .Release.Name) (contains "skidway" .Release.Name) -}}
{{- $name | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "skidway.selector" -}}
app.kubernetes.io/name: skidway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "skidway.labels" -}}
{{ include "skidway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* What follows a pod's name in its DNS name. */}}
{{- define "skidway.domain" -}}
{{ include "skidway.name" . }}-pods.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "skidway.protocol" -}}
{{ if .Values.users.secret }}SASL_{{ end }}{{ if .Values.tls.secret }}SSL{{ else }}PLAINTEXT{{ end }}
{{- end -}}

{{/* The lines that every pod's file has. They do not change when pods are added to a cluster. */}}
{{- define "skidway.properties" -}}
{{- $protocol := include "skidway.protocol" . -}}
{{- $voters := list -}}
{{- range until (int (min .Values.replicas .Values.voters)) -}}
{{- $voters = append $voters (printf "%d@%s-%d.%s:9093" . (include "skidway.name" $) . (include "skidway.domain" $)) -}}
{{- end -}}
{{- $clustered := gt (int .Values.replicas) 1 -}}
log.dirs=/var/lib/kafka/data
skidway.admin.listener=:9644
listeners=INTERNAL://:9092{{ if $clustered }},CONTROLLER://:9093{{ end }}{{ if .Values.external.type }},EXTERNAL://:9094{{ end }}
listener.security.protocol.map=INTERNAL:{{ $protocol }},CONTROLLER:{{ $protocol }},EXTERNAL:{{ $protocol }}
config.providers=dir,env
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
{{- if $clustered }}
inter.broker.listener.name=INTERNAL
controller.quorum.voters={{ join "," $voters }}
{{- end }}
{{- if .Values.cluster.secret }}
skidway.cluster.secret.file=/etc/skidway/cluster/secret
{{- end }}
{{- if .Values.tls.secret }}
ssl.keystore.key=${dir:/etc/skidway/tls:tls.key}
ssl.keystore.certificate.chain=${dir:/etc/skidway/tls:tls.crt}
{{- if $clustered }}
ssl.truststore.location=/etc/skidway/tls/ca.crt
{{- end }}
{{- end }}
{{- if .Values.users.secret }}
skidway.users.dir=/etc/skidway/users
sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512{{ if .Values.tls.secret }},PLAIN{{ end }}
{{- end }}
{{- with .Values.users.superUsers }}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:{{ join ";User:" . }}
{{- end }}
{{- end -}}

{{/* Refuses values that would give a cluster that cannot start, or one more open than it seems. */}}
{{- define "skidway.check" -}}
{{- $replicas := int .Values.replicas -}}
{{- $external := .Values.external -}}
{{- if eq $replicas 2 -}}
{{- fail "replicas must be 1, or 3 and more: of two pods, neither could be restarted" -}}
{{- end -}}
{{- if and (gt $replicas 1) (lt $replicas (int .Values.voters)) -}}
{{- fail "replicas must be 1, or at least voters" -}}
{{- end -}}
{{- if and (gt $replicas 1) (or .Values.tls.secret .Values.users.secret) (not .Values.cluster.secret) -}}
{{- fail "with tls.secret or users.secret, several pods need cluster.secret, or a client could pose as a node" -}}
{{- end -}}
{{- if and .Values.users.superUsers (not .Values.users.secret) -}}
{{- fail "users.superUsers needs users.secret, or nobody could log in as one" -}}
{{- end -}}
{{- if and $external.type (not .Values.users.secret) (not $external.anonymous) -}}
{{- fail "external.type would let in anyone who can reach it: set users.secret, or external.anonymous=true" -}}
{{- end -}}
{{- if and $external.hosts (not $external.type) -}}
{{- fail "external.hosts needs external.type" -}}
{{- end -}}
{{- if and (or $external.hosts (eq $external.type "LoadBalancer")) (lt (len $external.hosts) $replicas) -}}
{{- fail "external.hosts needs a name or an address for each pod" -}}
{{- end -}}
{{- range $key, $value := .Values.settings -}}
{{- if and (regexMatch `\.(password|jaas\.config|keystore\.key)$` $key) (not (contains "${" (toString $value))) -}}
{{- fail (printf "settings would show %s to all who can list pods: use users.secret, or put it in tls.secret and write ${dir:/etc/skidway/tls:KEY}" $key) -}}
{{- end -}}
{{- end -}}
{{- range list "node.id" "broker.id" "log.dirs" "log.dir" "listeners" "advertised.listeners" "listener.security.protocol.map" "skidway.admin.listener" -}}
{{- if hasKey $.Values.settings . -}}
{{- fail (printf "settings cannot hold %s, which the chart sets" .) -}}
{{- end -}}
{{- end -}}
{{- end -}}
