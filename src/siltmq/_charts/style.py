"""The charts' CSS. It follows the page's `color-scheme`, which should be `light dark`."""

COLOURS = 6
STYLE = """\
.chart-c0 { --chart-colour: light-dark(#0b8577, #35c9b6); }
.chart-c1 { --chart-colour: light-dark(#c46a12, #f2ac55); }
.chart-c2 { --chart-colour: light-dark(#5560d6, #97a2ff); }
.chart-c3 { --chart-colour: light-dark(#c53d72, #f584af); }
.chart-c4 { --chart-colour: light-dark(#5f8a16, #a9d45c); }
.chart-c5 { --chart-colour: light-dark(#1f82c0, #66bff5); }
.chart { --chart-faint: light-dark(#646b73, #98a2ad); margin: 0; min-width: 0; }
.chart figcaption { display: grid; gap: 2px; }
.chart-title { font-weight: 600; overflow-wrap: anywhere; }
.chart-legend { display: flex; flex-wrap: wrap; gap: 0 14px; font-size: 12px; }
.chart-key { color: var(--chart-faint); overflow-wrap: anywhere; }
.chart-key b { color: light-dark(#1c2229, #e8ecf0); font-variant-numeric: tabular-nums;
  font-weight: 600; white-space: nowrap; }
.chart-key::before { content: ""; display: inline-block; width: 8px; height: 8px;
  margin-right: 6px; border-radius: 50%; background: var(--chart-colour); }
.chart-plot { display: block; width: calc(100% - 72px); height: 120px;
  margin: 18px 14px 22px 58px; }
.chart-plot, .chart-plot svg { overflow: visible; }
.chart text { fill: var(--chart-faint); font-size: 10.5px; font-variant-numeric: tabular-nums; }
.chart-grid { stroke: light-dark(#0000001a, #ffffff17); shape-rendering: crispEdges; }
.chart-line { fill: none; stroke: var(--chart-colour); stroke-width: 1.5px; stroke-linecap: round;
  stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.chart-area { fill: var(--chart-colour); opacity: 0; }
.chart-c0 > .chart-area { opacity: .11; }
.chart-readout { fill: transparent; }
.chart-readout:hover { fill: light-dark(#00000014, #ffffff1f); }
.chart-bar { fill: var(--chart-colour); opacity: .85; }
.chart-bar:hover { opacity: 1; }
.chart-rows { display: grid; grid-template-columns: fit-content(40%) 1fr auto; gap: 7px 12px;
  align-items: center; margin: 12px 0 0; font-size: 13px; }
.chart-rows dt { color: var(--chart-faint); overflow-wrap: anywhere; }
.chart-rows dd { margin: 0; text-align: right; font-variant-numeric: tabular-nums; }
.chart-rows svg { display: block; width: 100%; height: 14px; }
.chart-empty { display: grid; place-items: center; height: 160px; margin: 0; font-size: 13px;
  color: var(--chart-faint); }
"""
