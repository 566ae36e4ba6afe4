apiVersion: apps/v1
kind: Deployment
metadata:
  name: saiplan
spec:
  replicas: 2
  selector:
    matchLabels: {app: saiplan}
  template:
    metadata:
      labels: {app: saiplan}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 1
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: saiplan}
      containers:
        - name: saiplan
          image: saiplan:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:9470
            - --metrics-listen=0.0.0.0:9471
            - --tls-cert=/etc/saiplan/tls/tls.crt
            - --tls-key=/etc/saiplan/tls/tls.key
            - --token-file=/etc/saiplan/token/token
            - --cache-dir=/var/cache/saiplan/cache
            - --allow=medusa+s3://cassandra-backups/production
          envFrom:
            - secretRef: {name: saiplan-bucket}
          ports:
            - {name: saiplan, containerPort: 9470}
            - {name: saiplan-metrics, containerPort: 9471}
          livenessProbe:
            httpGet: {path: /livez, port: saiplan-metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: saiplan-metrics}
          lifecycle:
            # The Service goes on sending calls for a moment.
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: saiplan-cache, mountPath: /var/cache/saiplan}
            - {name: saiplan-tls, mountPath: /etc/saiplan/tls, readOnly: true}
            - {name: saiplan-token, mountPath: /etc/saiplan/token, readOnly: true}
      volumes:
        - name: saiplan-cache
          emptyDir: {sizeLimit: 20Gi}
        - name: saiplan-tls
          secret: {secretName: saiplan-tls}
        - name: saiplan-token
          secret: {secretName: saiplan-token}
