// Puts the dashboard's assets into dist.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';

const pageFolder = join(__dirname, '../src/ops/dashboard/page');
const chartLicence = readFileSync(join(dirname(require.resolve('uplot/package.json')), 'LICENSE'), 'utf8');
const notice = `/*! Includes uPlot.\n\n${chartLicence.trim()}\n*/`;

buildSync({
  entryPoints: ['dashboard.ts', 'dashboard.css', 'index.html', 'icon.svg'].map((file) => join(pageFolder, file)),
  outdir: join(__dirname, '../dist/ops/dashboard/assets'),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  target: 'es2022',
  banner: { js: notice, css: notice },
});
