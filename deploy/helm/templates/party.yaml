apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.lanes }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: party
          image: {{ .Values.image | quote }}
          args:
            - serve
            - {{ .Values.party | quote }}
            - --lane=$(LANE)
            - --cluster=/config/cluster.toml
            - --key=/secret/key
            - --state=/state/shares
            - --metrics=0.0.0.0:9400
          env:
            - name: LANE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - {name: grpc, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: 9400}
          # The kubelet has no client certificate, so it cannot call the gRPC health service.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: key, mountPath: /secret}
            - {name: state, mountPath: /state}
      volumes:
        - name: config
          configMap: {name: {{ .Values.clusterConfigMap | quote }}}
        - name: key
          secret: {secretName: {{ .Values.keySecret | quote }}, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: {{ .Values.storage }}
{{- range $lane := until (int .Values.lanes) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-lane{{ $lane }}
spec:
  type: {{ $.Values.serviceType }}
  selector:
    statefulset.kubernetes.io/pod-name: {{ $.Release.Name }}-{{ $lane }}
  ports:
    - {name: grpc, port: {{ $.Values.port }}}
{{- end }}
