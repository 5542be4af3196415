# These manifests have not been run.
# They expect an image with your project, whose `store.url` is ${DATABASE_URL}, and a Secret named `maestro` with
# DATABASE_URL, MAESTRO_ADMIN_TOKEN, MAESTRO_SECRET_KEY and your providers' keys.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: maestro
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: maestro}
  template:
    metadata:
      labels: {app: maestro}
    spec:
      # The pause below, the drain, and the goodbyes after it.
      terminationGracePeriodSeconds: 340
      automountServiceAccountToken: false
      # The Service would otherwise add variables whose names begin with MAESTRO_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: maestro
          image: registry.example.com/your-agent:1
          env:
            - {name: MAESTRO_DRAIN, value: "300"}
          envFrom:
            - secretRef: {name: maestro}
          ports:
            - {name: http, containerPort: 5005}
          lifecycle:
            # Balancers learn of a stopping pod a moment late, and it refuses new calls from SIGTERM on.
            preStop:
              exec: {command: [sleep, "5"]}
          # A first start may fetch models, or migrate the store.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # No limit on CPU: throttling is heard as gaps in speech.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data, subPath: data}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: maestro
spec:
  selector: {app: maestro}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: maestro
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: maestro}
