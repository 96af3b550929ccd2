import js from '@eslint/js';
import hooks from 'eslint-plugin-react-hooks';
import typescript from 'typescript-eslint';

export default typescript.config(
  { ignores: ['lib', '*.mjs'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    plugins: { 'react-hooks': hooks },
    rules: {
      'react-hooks/rules-of-hooks': 'error',
      'react-hooks/exhaustive-deps': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: ':matches(Identifier, JSXIdentifier)[name=/(inner|outer|Adjacent)HTML/i]',
          message: 'Text from a DAG is only ever shown as text.'
        }
      ]
    }
  },
  {
    ignores: ['src/lab/**'],
    rules: {
      'no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^@(jupyterlab|lumino)/', message: 'Only src/lab knows Lab.' }] }
      ]
    }
  }
);
