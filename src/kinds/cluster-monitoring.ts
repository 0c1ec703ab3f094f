/** Metrics: fields of `spec`. */
export const monitoringFields = {};
