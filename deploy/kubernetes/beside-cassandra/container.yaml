# It comes last, so that Cassandra stays the pod's first container, and runs as the user of the
# Cassandra image. It has no readiness probe, so that a busy saiplan leaves the node in its Services.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: saiplan
    image: saiplan:0.1.0
    args:
      - serve
      - --listen=0.0.0.0:9470
      - --metrics-listen=0.0.0.0:9471
      - --tls-cert=/etc/saiplan/tls/tls.crt
      - --tls-key=/etc/saiplan/tls/tls.key
      - --token-file=/etc/saiplan/token/token
      - --cache-dir=/var/cache/saiplan/cache
      - --allow=/var/lib/cassandra/data
      - --disk-rate=200MB
    ports:
      - {name: saiplan, containerPort: 9470}
      - {name: saiplan-metrics, containerPort: 9471}
    livenessProbe:
      httpGet: {path: /livez, port: saiplan-metrics}
    resources:
      # Equal, so that a Guaranteed pod stays one.
      requests: {cpu: "1", memory: 2Gi}
      limits: {cpu: "1", memory: 2Gi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 999
      runAsGroup: 999
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
      - {name: data, mountPath: /var/lib/cassandra, readOnly: true}
      - {name: saiplan-cache, mountPath: /var/cache/saiplan}
      - {name: saiplan-tls, mountPath: /etc/saiplan/tls, readOnly: true}
      - {name: saiplan-token, mountPath: /etc/saiplan/token, readOnly: true}
