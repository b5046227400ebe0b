export type { Priority } from './load/pressure';
export { type ScaleWithLoadOptions, scaleWithLoad } from './load/scale-with-load';
export { type ShedLoadOptions, shedLoad } from './load/shed-load';
