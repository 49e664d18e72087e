# weir in its client's pod, on Kubernetes 1.29 or later. The client connects to 127.0.0.1:8124.
#
#   kubectl create secret generic weir --from-literal=WEIR_PASSWORD=... \
#     --from-literal=WEIR_ADMIN_TOKEN=... --from-literal=REDIS_URL=redis://redis:6379
#   kubectl apply -f deploy/kubernetes/sidecar.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: weir-sidecar
data:
  weir.toml: |
    data_dir = "/var/lib/weir/data"

    [listen]
    http = "127.0.0.1:8124"
    native = "127.0.0.1:9001"
    admin = "0.0.0.0:9364"

    [clickhouse]
    user = "weir"
    replicas = [
      { http = "http://clickhouse-0.clickhouse:8123", native = "tcp://clickhouse-0.clickhouse:9000" },
      { http = "http://clickhouse-1.clickhouse:8123", native = "tcp://clickhouse-1.clickhouse:9000" },
      { http = "http://clickhouse-2.clickhouse:8123", native = "tcp://clickhouse-2.clickhouse:9000" },
    ]

    # Redis holds each row until it is delivered, so a pod needs no volume that outlives it.
    # `weir check` says whether yours is fit for that.
    [redis]
    url = "${REDIS_URL}"

    [batch]
    ack = "redis"

    [tables."default.events"]
    key = ["settle_ms", "id", "rev"]
    time = "settle_ms"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: producer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: producer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: producer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9364"}
    spec:
      # The client's time to stop, and then weir's own 25 s.
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      securityContext: {fsGroup: 65532}
      containers:
        - name: producer
          image: your-producer:1.0
          env:
            - {name: CLICKHOUSE_URL, value: "http://127.0.0.1:8124"}
      initContainers:
        - name: weir
          image: weir:0.1.0
          # This makes it a sidecar, which is ready before its client starts and stops after it.
          restartPolicy: Always
          args: [serve, --config, /etc/weir/weir.toml, --log-format, json]
          envFrom:
            - secretRef: {name: weir}
          ports:
            - {name: admin, containerPort: 9364}
          startupProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/weir}
            - {name: weir-config, mountPath: /etc/weir, readOnly: true}
      volumes:
        - name: weir-config
          configMap: {name: weir-sidecar}
        - name: journal
          emptyDir: {}
