import { WeirError } from '../../base';

/** The two have the same API, so the types of one serve for both. */
export type Library = typeof import('prom-client');

function unlessMissing(error: unknown): void {
  if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
}

/** Those of the two Prometheus libraries that are installed. A bundler needs each `require` spelled out in a `try`. */
export function installedLibraries(): Library[] {
  const libraries: Library[] = [];
  try {
    libraries.push(require('@prometheus-io/client'));
  } catch (error) {
    unlessMissing(error);
  }
  try {
    libraries.push(require('prom-client'));
  } catch (error) {
    unlessMissing(error);
  }
  if (libraries.length > 0) return libraries;
  throw new WeirError(
    'WEIR_INVALID_OPTION',
    'express-weir/prometheus needs @prometheus-io/client or prom-client: install one.',
  );
}
