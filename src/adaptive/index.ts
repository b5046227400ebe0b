export { type LearnedLimit, learnedLimit } from './learned/learned-limit';
export type { Outlier } from './learned/model';
export type { LearnedLimitOptions } from './learned/options';
export type { Priority } from './load/pressure';
export { type ScaleWithLoadOptions, scaleWithLoad } from './load/scale-with-load';
export { type ShedLoadOptions, shedLoad } from './load/shed-load';
