# Adds saiplan to the StatefulSet named cassandra, whose volume `data` is /var/lib/cassandra.
# List this folder under `components`. It needs the Secrets saiplan-tls and saiplan-token.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: container.yaml
    target: {kind: StatefulSet, name: cassandra}
  - path: volumes.yaml
    target: {kind: StatefulSet, name: cassandra}
