import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Request, Router, static as serveStatic } from 'express';

/** Written by scripts/build-dashboard.ts. The path is the same from src as from dist. */
const ASSETS_FOLDER = join(__dirname, '../../../dist/ops/dashboard/assets');

/** Safe inside an attribute, and the same URL. */
function escapeUrl(url: string): string {
  return url.replace(/[^\w./?=%~+-]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Links are relative, so they hold behind a proxy that rewrites paths. They keep the query, for `authorize` to read. */
function linkAssets(page: string, { originalUrl }: Request): string {
  const [, path, query] = /^([^?]*)(.*)$/s.exec(originalUrl) as string[];
  const lastSegment = path.slice(path.lastIndexOf('/') + 1);
  const folder = lastSegment === '' ? '.' : `./${lastSegment}`;
  return page.replace(/(?<=")assets\/[\w.]+/g, (asset) => escapeUrl(`${folder}/${asset}${query}`));
}

export function pageRouter(): Router {
  return Router()
    .use('/assets', serveStatic(ASSETS_FOLDER, { index: false, redirect: false }))
    .get('/', (req, res, next) => {
      readFile(join(ASSETS_FOLDER, 'index.html'), 'utf8')
        .then((page) => res.type('html').send(linkAssets(page, req)))
        .catch(next);
    });
}
