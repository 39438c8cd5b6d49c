import './style.css';
import { WORDS } from './words.js';

export const dynamicParams = false;

export function generateStaticParams() {
  return Object.keys(WORDS).map((lang) => ({ lang }));
}

export default async function Layout({ children, params }) {
  return (
    <html lang={(await params).lang}>
      <body>{children}</body>
    </html>
  );
}
