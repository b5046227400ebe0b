import type { RoutePattern } from '../../config';
import { type PathReading, readPath } from './paths';

/** Stands for a rest of the path that is not known. It is so deep that only a pattern's `*` matches it. */
const UNKNOWN_REST: string[] = Array(32).fill('*');

interface Pattern extends RoutePattern {
  /** The segments as `readPath` would give them. */
  plain: string[];
}

function plainSegment(segment: string): string {
  const { segments, certain } = readPath(`/${segment}`);
  return segment === ':' || segment === '*' || certain !== Infinity ? segment : (segments[0] ?? segment);
}

function stemOf(segment: string): string {
  const dot = segment.indexOf('.');
  return dot < 0 ? segment : segment.slice(0, dot);
}

/** Rails and older Spring serve `/login.json` from the route `/login`. */
function isWithExtension(segment: string, name: string): boolean {
  return segment[name.length] === '.' && segment.startsWith(name);
}

/** A plain path that matches `pattern`, if some server could take the request's path for one. */
function pathUnder(pattern: Pattern, { segments, certain, kept }: PathReading): string[] | undefined {
  const path: string[] = [];
  let at = 0;
  for (const [index, wanted] of pattern.plain.entries()) {
    if (wanted === '*') {
      if (certain === Infinity) return at < segments.length ? [...path, ...segments.slice(at)] : undefined;
      return [...path, ...segments.slice(at, certain), ...UNKNOWN_REST];
    }
    if (wanted === ':') {
      if (at >= kept && certain === Infinity) return undefined;
      path.push(at < certain ? segments[at] : ':');
      if (at < kept) at++;
      continue;
    }
    const fits = (i: number): boolean =>
      segments[i] === wanted || (i + 1 >= kept && isWithExtension(segments[i], wanted));
    while (at >= kept && at < segments.length && !fits(at)) at++;
    if (at >= segments.length || !fits(at++)) return undefined;
    path.push(pattern.segments[index]);
  }
  return at >= kept ? path : undefined;
}

/**
 * The service behind a gateway may be in any language, and servers disagree about paths such as `/a/..;/login`. This
 * turns one into plain paths, which between them match every pattern that the request could be served under.
 */
export class PathMeanings {
  /** By the stem of their last text segment, or `''`, so that a request is compared with few of them. */
  private readonly patterns = new Map<string, Pattern[]>();

  constructor(patterns: RoutePattern[]) {
    for (const pattern of patterns) {
      const plain = pattern.segments.map(plainSegment);
      const stem = stemOf(plain.findLast((segment) => segment !== ':' && segment !== '*') ?? '');
      this.patterns.set(stem, [...(this.patterns.get(stem) ?? []), { ...pattern, plain }]);
    }
  }

  /** Each as a list of segments. Most requests have one. */
  of(method: string, target: string): string[][] {
    const reading = readPath(target);
    const { segments, certain, endsInSlash } = reading;
    const paths = [endsInSlash ? [...segments, ''] : segments];
    if (certain !== Infinity) paths.push([...segments.slice(0, certain), ...UNKNOWN_REST]);
    const stems = new Set(segments.map(stemOf)).add('');
    for (const pattern of [...stems].flatMap((stem) => this.patterns.get(stem) ?? [])) {
      const applies =
        pattern.method === '' || pattern.method === method || (pattern.method === 'GET' && method === 'HEAD');
      const path = applies && pathUnder(pattern, reading);
      if (path) paths.push(path);
    }
    return paths;
  }
}
