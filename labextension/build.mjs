// Bundles the views three times, into nbflow/static: for Lab, for widgets and for the web page.
import { execFileSync } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { build } from 'esbuild';

const { resolve } = createRequire(import.meta.url);
const output = '../nbflow/static';
const shared = { bundle: true, format: 'esm', target: 'es2022', minify: true };

// The packaging hook vouches for a build by this file, and it can't vouch for this one.
rmSync(`${output}/sources.sha256`, { force: true });
rmSync('lib', { recursive: true, force: true });

await Promise.all([
  build({
    ...shared,
    entryPoints: { widget: 'src/widget/index.tsx', web: 'src/web/index.tsx' },
    outdir: output
  }),
  build({
    ...shared,
    entryPoints: ['src/lab/index.ts'],
    outdir: 'lib',
    splitting: true,
    external: ['@jupyterlab/*', '@lumino/*']
  }),
  build({ ...shared, entryPoints: ['style/lab.css'], outdir: 'lib' })
]);

copyFileSync('node_modules/preact/LICENSE', `${output}/preact.LICENSE`);

execFileSync(
  process.execPath,
  [
    resolve('@jupyter/builder/lib/build-labextension.js'),
    '--core-package-file',
    resolve('@jupyterlab/core-meta/core.package.json'),
    '.'
  ],
  { stdio: 'inherit' }
);
