import { z } from "zod";
import type * as core from "../../kube/generated/core.ts";
import { amounts, count, fields, labelSelector, metadata, oneOf, text, textMap, texts } from "./fields.ts";

const closed = { others: [] };
const weight = z.int().min(1).max(100);
const port = z.int().min(0).max(65_535);
const policy = oneOf("Honor", "Ignore");

export const resources = fields<core.ResourceRequirements>(
  { requests: amounts, limits: amounts },
  { others: ["claims"] },
);

export const container = fields<core.Container>(
  {
    resources,
    restartPolicy: text,
    ports: z.array(
      fields<core.ContainerPort>(
        { containerPort: port, hostPort: port, hostIP: text, protocol: text },
        { others: ["name"] },
      ),
    ),
  },
  {
    others: [
      ...([
        "name",
        "image",
        "imagePullPolicy",
        "command",
        "args",
        "workingDir",
        "env",
        "envFrom",
        "lifecycle",
      ] as const),
      ...(["livenessProbe", "readinessProbe", "startupProbe", "resizePolicy", "restartPolicyRules", "stdin"] as const),
      ...(["stdinOnce", "tty", "securityContext", "terminationMessagePath", "terminationMessagePolicy"] as const),
      ...(["volumeDevices", "volumeMounts"] as const),
    ],
  },
);

const nodeRequirements = z.array(
  z.strictObject({
    key: text,
    operator: oneOf("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    values: texts.optional(),
  }),
);
const nodeTerm = fields<core.NodeSelectorTerm>(
  { matchExpressions: nodeRequirements, matchFields: nodeRequirements },
  closed,
);
export const nodeSelector = z.strictObject({ nodeSelectorTerms: z.array(nodeTerm) });

const podTerm = fields<core.PodAffinityTerm>(
  {
    labelSelector,
    namespaceSelector: labelSelector,
    namespaces: texts,
    matchLabelKeys: texts,
    mismatchLabelKeys: texts,
  },
  { required: { topologyKey: text.min(1) }, ...closed },
);
export const podAffinity = fields<core.PodAffinity>(
  {
    requiredDuringSchedulingIgnoredDuringExecution: z.array(podTerm),
    preferredDuringSchedulingIgnoredDuringExecution: z.array(z.strictObject({ weight, podAffinityTerm: podTerm })),
  },
  closed,
);
export const nodeAffinity = fields<core.NodeAffinity>(
  {
    requiredDuringSchedulingIgnoredDuringExecution: nodeSelector,
    preferredDuringSchedulingIgnoredDuringExecution: z.array(z.strictObject({ weight, preference: nodeTerm })),
  },
  closed,
);

export const tolerations = z.array(
  fields<core.Toleration>(
    {
      key: text,
      value: text,
      operator: oneOf("", "Equal", "Exists", "Lt", "Gt"),
      effect: oneOf("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
      tolerationSeconds: z.number(),
    },
    closed,
  ),
);

export const spread = z.array(
  fields<core.TopologySpreadConstraint>(
    {
      labelSelector,
      matchLabelKeys: texts,
      minDomains: count.min(1),
      nodeAffinityPolicy: policy,
      nodeTaintsPolicy: policy,
    },
    {
      required: {
        maxSkew: count.min(1),
        topologyKey: text.min(1),
        whenUnsatisfiable: oneOf("DoNotSchedule", "ScheduleAnyway"),
      },
      ...closed,
    },
  ),
);

export const claimSpec = fields<core.PersistentVolumeClaimSpec>(
  { accessModes: texts, resources, storageClassName: text, volumeName: text, selector: labelSelector },
  { others: ["dataSource", "dataSourceRef", "volumeAttributesClassName", "volumeMode"] },
);

const volume = fields<core.Volume>(
  {
    persistentVolumeClaim: z.object({ claimName: text }),
    ephemeral: z.object({ volumeClaimTemplate: z.object({ metadata: metadata.optional(), spec: claimSpec }) }),
    csi: z.object({ driver: text }),
  },
  { required: { name: text } },
);

export const podSpec = fields<core.PodSpec>(
  {
    initContainers: z.array(container),
    resources,
    overhead: amounts,
    nodeName: text,
    nodeSelector: textMap,
    affinity: fields<core.Affinity>({ nodeAffinity, podAffinity, podAntiAffinity: podAffinity }, closed),
    tolerations,
    topologySpreadConstraints: spread,
    volumes: z.array(volume),
    hostNetwork: z.boolean(),
    priority: z.int(),
    priorityClassName: text,
    runtimeClassName: text,
    schedulerName: text,
    schedulingGates: z.array(z.object({ name: text })),
    resourceClaims: z.array(z.object({ name: text })),
    os: z.object({ name: text }),
  },
  {
    required: { containers: z.array(container).min(1, "expected at least one container") },
    others: [
      ...(["activeDeadlineSeconds", "automountServiceAccountToken", "dnsConfig", "dnsPolicy", "hostAliases"] as const),
      ...(["enableServiceLinks", "ephemeralContainers", "hostIPC", "hostPID", "hostUsers", "hostname"] as const),
      ...(["hostnameOverride", "imagePullSecrets", "preemptionPolicy", "readinessGates", "restartPolicy"] as const),
      ...(["securityContext", "serviceAccount", "serviceAccountName", "setHostnameAsFQDN", "subdomain"] as const),
      ...(["shareProcessNamespace", "terminationGracePeriodSeconds"] as const),
    ],
  },
);

export const podTemplate = z.strictObject({ metadata: metadata.optional(), spec: podSpec });
