import { METHODS } from 'node:http';
import parseUrl from 'parseurl';
import { show } from '../base';
import { conflict } from './validate';

/** An entry's name, taken apart. A segment is lower-case text, `:` for any one segment, or `*` for the rest. */
export interface RoutePattern {
  method: string;
  segments: string[];
}

interface Node<T> {
  /** By the pattern's next segment. */
  children: Map<string, Node<T>>;
  /** By method, or `''` for any. */
  entries: Map<string, T>;
}

const newNode = <T>(): Node<T> => ({ children: new Map(), entries: new Map() });

function childOf<T>(node: Node<T>, segment: string): Node<T> {
  const child = node.children.get(segment) ?? newNode();
  node.children.set(segment, child);
  return child;
}

/** Doubled slashes, escapes and dot segments: frameworks do not agree on what these mean. */
const AMBIGUOUS = /\/\/|%|\/\.\.?(?:\/|$)/;

function segmentOf(text: string, isLast: boolean): string | undefined {
  if (/^:\w+$/.test(text)) return ':';
  if (/^\*\w*$/.test(text)) return isLast ? '*' : undefined;
  if (/^\.{0,2}$|[*:?#(){}[\]\\\s]/.test(text)) return undefined;
  return text.replace(/[^ -~]+/g, encodeURI).toLowerCase();
}

/** Reads `GET /users/:id`. Undefined if it is no such pattern. */
export function parseRoute(text: string): RoutePattern | undefined {
  const [, given = '', path] = /^(?:([a-z-]+)\s+)?(\/.*|\*\w*)$/i.exec(text.trim()) ?? [];
  const method = given.toUpperCase();
  if (path === undefined || (method !== '' && !METHODS.includes(method))) return undefined;
  const parts = path === '/' ? [] : path.replace(/^\/|\/$/g, '').split('/');
  const segments = parts.map((part, index) => segmentOf(part, index === parts.length - 1));
  return segments.every((segment) => segment !== undefined) ? { method, segments } : undefined;
}

/** The one spelling of a pattern. Counters hold it, so it is part of the stored format. */
export function routeText({ method, segments }: RoutePattern): string {
  return `${method} /${segments.join('/')}`;
}

/** The path of a URL as Express reads it, in lower case. */
function pathOf(url: string): string {
  try {
    return (parseUrl({ url } as never)?.pathname ?? '/').toLowerCase();
  } catch {
    return '/';
  }
}

const segmentsOf = (path: string): string[] => path.split('/').slice(1);

/** The path as a framework that decodes it would match it: `/%75sers` is `/users`. */
function decoded(path: string): string {
  return path.replace(/%[2-7][\da-f]/g, (code) => {
    const character = decodeURIComponent(code).toLowerCase();
    return /[\w.~!$&'+,;=@/-]/.test(character) ? character : code;
  });
}

function withoutDots(segments: string[]): string[] {
  const kept: string[] = [];
  for (const segment of segments) {
    if (segment === '..') kept.pop();
    else if (segment !== '.') kept.push(segment);
  }
  return kept;
}

/** Finds the entry of `routes` for a request, in time that follows the path's length and not the number of entries. */
export class RouteTable<T> {
  private readonly root = newNode<T>();
  private readonly names = new Map<string, string>();

  /** `name` is the pattern as it was written. */
  add(name: string, entry: T): void {
    const pattern = parseRoute(name) as RoutePattern;
    const other = this.names.get(routeText(pattern));
    if (other !== undefined) throw conflict(`the routes ${show(other)} and ${show(name)} mean the same. Remove one.`);
    this.names.set(routeText(pattern), name);
    pattern.segments.reduce(childOf, this.root).entries.set(pattern.method, entry);
  }

  /** The entries of a URL and of other paths that it could mean, each once. `undefined` stands for no entry. */
  matchAll(method: string, url: string, otherPaths?: string[]): (T | undefined)[] {
    if (otherPaths === undefined) return this.match(method, url);
    return [...new Set([url, ...otherPaths].flatMap((path) => this.match(method, path)))];
  }

  /**
   * The most specific entry, in a list of one. A path that frameworks read in different ways, such as `/a//b`, gives
   * the entry of each reading, so that no way of writing it escapes its limit.
   */
  private match(method: string, url: string): (T | undefined)[] {
    const path = pathOf(url);
    if (!AMBIGUOUS.test(path)) return this.findAtEnd(method, segmentsOf(path));
    const found = new Set<T | undefined>();
    // A URL parser takes %2e for a dot, and decodes nothing else.
    for (const spelling of new Set([path, path.replaceAll('%2e', '.'), decoded(path)])) {
      const segments = segmentsOf(spelling);
      const withoutEmpty = segments.filter((segment, index) => segment !== '' || index === segments.length - 1);
      for (const reading of [segments, withoutEmpty, withoutDots(withoutEmpty)])
        for (const entry of this.findAtEnd(method, reading)) found.add(entry);
      // Express 4 drops one slash where a router is mounted and keeps the others, so a wider entry may be the one.
      if (withoutEmpty.length < segments.length)
        this.search(this.root, method, withoutEmpty, 0, (entry) => !found.add(entry));
    }
    return [...found];
  }

  /** The most specific entry for a path that is already in lower-case segments. */
  find(method: string, segments: string[]): T | undefined {
    return this.search(this.root, method, segments, 0, () => true);
  }

  /** Express 4 gives `/files/` to `/files/*`. Express 5 drops the slash, and gives it to a route such as `/:page`. */
  private findAtEnd(method: string, segments: string[]): (T | undefined)[] {
    const entry = this.find(method, segments);
    if (segments.at(-1) !== '') return [entry];
    const withoutSlash = this.find(method, segments.slice(0, -1));
    return withoutSlash === undefined || withoutSlash === entry ? [entry] : [entry, withoutSlash];
  }

  /** Visits the entries that match, the most specific first, and returns the first that `isWanted`. */
  private search(
    node: Node<T> | undefined,
    method: string,
    segments: string[],
    depth: number,
    isWanted: (entry: T) => boolean,
  ): T | undefined {
    if (node === undefined) return undefined;
    const segment = segments[depth];
    const isTrailingSlash = segment === '' && depth === segments.length - 1;
    const own = segment === undefined || isTrailingSlash ? entryOf(node, method, isWanted) : undefined;
    if (own !== undefined || segment === undefined) return own;
    const { children } = node;
    // In a request's path these two are only text, which no pattern can have.
    const exact = segment === ':' || segment === '*' ? undefined : children.get(segment);
    return (
      this.search(exact, method, segments, depth + 1, isWanted) ??
      (segment === '' ? undefined : this.search(children.get(':'), method, segments, depth + 1, isWanted)) ??
      entryOf(children.get('*'), method, isWanted)
    );
  }
}

function entryOf<T>(node: Node<T> | undefined, method: string, isWanted: (entry: T) => boolean): T | undefined {
  if (node === undefined) return undefined;
  const { entries } = node;
  const entry = entries.get(method) ?? (method === 'HEAD' ? entries.get('GET') : undefined) ?? entries.get('');
  return entry !== undefined && isWanted(entry) ? entry : undefined;
}
