/** On a pod that `surge` has taken out of its ReplicaSet: the `pod-template-hash` that puts it back. */
export const surgedLabel = "amarre.dev/surged";
