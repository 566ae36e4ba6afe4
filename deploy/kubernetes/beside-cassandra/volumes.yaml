apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cassandra
spec:
  template:
    spec:
      volumes:
        - name: saiplan-cache
          # cache_size bounds it. Passing a sizeLimit would evict Cassandra too.
          emptyDir: {}
        - name: saiplan-tls
          secret: {secretName: saiplan-tls}
        - name: saiplan-token
          secret: {secretName: saiplan-token}
