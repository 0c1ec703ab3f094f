/** CSI drivers of local disks each have their own key for the node, such as `topology.topolvm.io/node`. */
export function namesNode({ key, operator }: { readonly key: string; readonly operator: string }): boolean {
  return operator === "In" && (key === "metadata.name" || /\/(hostname|node|nodename)$/.test(key));
}
