# docs/kubernetes.md explains these.

# 1, or 3 and more. A pod's ordinal is its node id.
replicas: 3
# The first so many pods keep the metadata, or all if there are fewer. Choose 3 or 5 before the first install.
voters: 3

image:
  repository: localhost/skidway
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any of the broker's settings, such as `num.partitions: 6`. They show in the pod's arguments, so a password is refused.
settings: {}

storage:
  size: 20Gi
  # Empty: the cluster's default.
  className: ""

# The broker sizes itself to the limits. With requests that equal them, a pod may get cores of its own.
resources:
  requests: {cpu: "1", memory: 2Gi}
  limits: {cpu: "1", memory: 2Gi}

tls:
  # A Secret with tls.key and tls.crt, and for several pods ca.crt.
  secret: ""

users:
  # A Secret with a key for each user, which holds the password. Clients must then log in.
  secret: ""
  # Naming any turns ACLs on, and these users are above them.
  superUsers: []

cluster:
  # A Secret whose key `secret` lets the pods know each other. Several pods with TLS or users need it.
  secret: ""

external:
  # LoadBalancer or NodePort gives each pod a Service for clients outside Kubernetes.
  type: ""
  # The name or address at which clients reach each pod, by ordinal. With NodePort, empty means its machine's address.
  hosts: []
  # The port of each LoadBalancer.
  port: 9094
  # With NodePort, the port of pod 0. The other pods have the ones after it.
  firstNodePort: 30092
  # For each Service. {host} in a value stands for its entry in hosts.
  annotations: {}
  # Lets clients outside in without users.secret.
  anonymous: false

# Whether pods must (required) or should (preferred) run on different machines, or neither (none).
antiAffinity: required
disruptionBudget: true

networkPolicy:
  # Keeps the quorum's port to the pods themselves, and the admin listener to adminFrom.
  enabled: true
  # A NetworkPolicy's peers. This one is Prometheus, as its operator and its chart label it.
  adminFrom:
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
          - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

clusterDomain: cluster.local
# How long a pod that is told to stop first waits until the others can spare it. It is part of the grace period.
stopWaitSeconds: 60
terminationGracePeriodSeconds: 120
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""
