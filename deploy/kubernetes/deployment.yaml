# Two instances of weir behind one Service. Edit the addresses, the table and the image, then:
#
#   kubectl create secret generic weir --from-literal=WEIR_PASSWORD=... \
#     --from-literal=WEIR_ADMIN_TOKEN=... --from-literal=REDIS_URL=redis://redis:6379
#   kubectl apply -f deploy/kubernetes/deployment.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: weir
data:
  weir.toml: |
    data_dir = "/var/lib/weir/data"

    [listen]
    http = "0.0.0.0:8124"
    native = "0.0.0.0:9001"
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
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app.kubernetes.io/name: weir}
  ports:
    - {name: http, port: 8124}
    - {name: native, port: 9001}
    - {name: admin, port: 9364}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9364"}
    spec:
      # The sleep, and then weir's own 25 s.
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      securityContext: {fsGroup: 65532}
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: weir}
      containers:
        - name: weir
          image: weir:0.1.0
          args: [serve, --config, /etc/weir/weir.toml, --log-format, json]
          envFrom:
            - secretRef: {name: weir}
          ports:
            - {name: http, containerPort: 8124}
            - {name: native, containerPort: 9001}
            - {name: admin, containerPort: 9364}
          startupProbe:
            httpGet: {path: /health, port: admin}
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
          lifecycle:
            # The Service lets go of the pod. After SIGTERM, the others adopt what is not delivered.
            preStop:
              exec:
                command: [sleep, "5"]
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
          configMap: {name: weir}
        - name: journal
          emptyDir: {}
