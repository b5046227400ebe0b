/** The seed of the property tests. `PROPERTY_SEED=123 npm test` repeats a run that printed that seed. */
export const SEED = Number(process.env.PROPERTY_SEED || 20_300_107);

if (!Number.isInteger(SEED)) throw new Error(`PROPERTY_SEED is '${process.env.PROPERTY_SEED}'. Use a whole number.`);
