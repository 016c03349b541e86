import { Search as Lens } from "lucide-react";
import type { ReactNode, Ref } from "react";

interface Props {
  label: string;
  value: string;
  onChange: (value: string) => void;
  ref?: Ref<HTMLInputElement>;
}

export function Search({ label, value, onChange, ref }: Props): ReactNode {
  return (
    <span className="search">
      <Lens />
      <input
        ref={ref}
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={500}
        value={value}
        onChange={(event) => onChange(event.target.value)}
      />
    </span>
  );
}

export function contains(text: string, wanted: string): boolean {
  return text.toLowerCase().includes(wanted.trim().toLowerCase());
}
