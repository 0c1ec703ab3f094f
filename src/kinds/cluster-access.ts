/** Certificates and the superuser: fields of `spec`. */
export const accessFields = {};

/** Fields of `spec.managed`. */
export const managedAccessFields = {};
