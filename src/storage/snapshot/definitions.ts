import { snapshotClassFields, VolumeSnapshot, VolumeSnapshotContent } from "../../kinds/volume-snapshot.ts";
import type { CustomResourceDefinition } from "../../kube/generated/apiextensions.ts";
import type { KubeObject } from "../../kube/kind.ts";
import { crdOf } from "../../sdk/index.ts";

const approval = "api-approved.kubernetes.io";
/** The API server asks this of every CRD in a Kubernetes group. Applying the stock CRDs replaces it. */
const ours = "unapproved, installed by Amarre where the snapshot API was absent";

export function isOurDefinition({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[approval] === ours;
}

export function snapshotDefinitions(): CustomResourceDefinition[] {
  return [crdOf(VolumeSnapshot), crdOf(VolumeSnapshotContent), withoutSpec(crdOf(snapshotClassFields))].map((crd) => ({
    ...crd,
    metadata: { ...crd.metadata, annotations: { [approval]: ours } },
  }));
}

function withoutSpec(crd: CustomResourceDefinition): CustomResourceDefinition {
  const versions = crd.spec.versions.map(({ schema, subresources: _, ...version }) => {
    const { spec, status: _none, ...others } = schema?.openAPIV3Schema?.properties ?? {};
    const fields = { properties: { ...others, ...spec?.properties }, required: spec?.required };
    return { ...version, schema: { openAPIV3Schema: { ...schema?.openAPIV3Schema, ...fields } } };
  });
  return { ...crd, spec: { ...crd.spec, versions } };
}
