{{- $name := include "skidway.name" . -}}
{{- $secrets := dict "tls" .Values.tls.secret "users" .Values.users.secret "cluster" .Values.cluster.secret -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "skidway.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-pods
  # No pod is ready before the voters run, so none may wait for another. Updates still go one at a time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
    # Without this, a pod that is deleted during an update may come back as it was, and not suit its new file.
    rollingUpdate: {partition: 0}
  selector:
    matchLabels: {{- include "skidway.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "skidway.labels" . | nindent 8 }}
      annotations:
        # A change of the files restarts the pods.
        checksum/properties: {{ print (include "skidway.properties" .) (toJson (omit .Values.external "annotations")) | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if eq .Values.antiAffinity "required" }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "skidway.selector" . | nindent 18 }}
      {{- else if eq .Values.antiAffinity "preferred" }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "skidway.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: skidway
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [skidway, serve]
          args:
            - --config=/etc/skidway/properties/$(POD_NAME).properties
            {{- range $key, $value := .Values.settings }}
            {{- /* Helm would print a large number with an exponent, and Kubernetes fills in $(NAME). */}}
            {{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
            - {{ printf "--override=%s=%s" $key $text | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: clients, containerPort: 9092}
            - {name: quorum, containerPort: 9093}
            {{- if .Values.external.type }}
            - {name: external, containerPort: 9094}
            {{- end }}
            - {name: admin, containerPort: 9644}
          # It also passes while the node waits for the others or recovers, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /in-sync, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          {{- if .Values.stopWaitSeconds }}
          {{- if ge (int .Values.stopWaitSeconds) (int .Values.terminationGracePeriodSeconds) }}
          {{- fail "stopWaitSeconds must be below terminationGracePeriodSeconds, or the node is killed before it can hand over" }}
          {{- end }}
          # Neither a deletion nor an update asks whether the other pods are ready. The pod stops even if this fails.
          lifecycle:
            preStop:
              exec:
                command: [skidway, health, --can-stop, --accept-outage, "--wait={{ int .Values.stopWaitSeconds }}s"]
          {{- end }}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
            - {name: properties, mountPath: /etc/skidway/properties, readOnly: true}
            {{- range $volume, $secret := $secrets }}{{ if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/skidway/{{ $volume }}, readOnly: true}
            {{- end }}{{ end }}
      volumes:
        - name: properties
          configMap: {name: {{ $name }}}
        {{- range $volume, $secret := $secrets }}{{ if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288} # 0440
        {{- end }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
