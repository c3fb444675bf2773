// Zoom, pan, the before-and-after divider, and a cursor that the keyboard moves too.
// Points are [x, y] in the photo's own pixels.

import { $, ARROWS, clamp, trackPointer } from "./dom.js";

const MARGIN = 14, MAX_SCALE = 16, DRAG_THRESHOLD = 4;
const stage = $("#stage"), frame = $("#frame"), divider = $("#divider");

export class Viewer {
  size = [1, 1];
  scale = 1;
  #origin = [0, 0];
  #cursor = [0, 0];
  #isFitted = true;
  #dividerFraction = 0.5;
  #photoCount = 0;
  #isSpaceDown = false;
  onPress = () => false; // returns whether it handles the drag; any other drag pans
  onClick = () => {};

  constructor(onLayout) {
    this.onLayout = onLayout;
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.#updateLayout())).observe(stage);
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -150, 150) / 400), this.getPoint(event));
    }, { passive: false });
    addEventListener("blur", () => { this.#isSpaceDown = false; });
    stage.onpointermove = (event) => {
      stage.classList.remove("keyboard");
      this.positionMarker($("#cursor"), (this.#cursor = this.getPoint(event)));
    };
    stage.onpointerdown = (event) => {
      const isPrimary = event.button === 0 && !this.#isSpaceDown;
      if (event.button === 2 || (isPrimary && this.onPress(event))) return;
      const point = this.getPoint(event);
      const photoCount = this.#photoCount; // a click is dropped if another photo is shown before it ends
      this.#pan(event, () => isPrimary && photoCount === this.#photoCount && this.contains(point) && this.onClick(point, event));
    };
    stage.onkeydown = (event) => {
      if (event.target !== stage) return;
      if (event.key === "Enter") this.onClick(this.clampPoint(this.#cursor), event);
      else if (event.key in ARROWS) this.#moveCursor(event);
    };
    for (const type of ["keydown", "keyup"]) {
      addEventListener(type, (event) => { if (event.key === " ") this.#isSpaceDown = type === "keydown"; });
    }
    divider.onpointerdown = (event) =>
      trackPointer(event, (next) => this.#moveDivider((next.clientX - stage.getBoundingClientRect().x) / stage.clientWidth));
    divider.onkeydown = (event) => this.#moveDivider(this.#dividerFraction + (ARROWS[event.key]?.[0] ?? 0) / 50);
  }

  show(size) {
    this.size = size;
    this.#photoCount += 1;
    $("#overlay").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    this.positionMarker($("#cursor"), (this.#cursor = size.map((side) => side / 2)));
    this.fit();
  }

  get #viewportSize() {
    return [stage.clientWidth, stage.clientHeight];
  }

  get #fitScale() {
    return clamp(Math.min(...this.#viewportSize.map((viewportSize, i) => (viewportSize - 2 * MARGIN) / this.size[i])), 1e-3, MAX_SCALE);
  }

  fit() {
    this.scale = this.#fitScale;
    this.#origin = this.#viewportSize.map((viewportSize, i) => (viewportSize - this.size[i] * this.scale) / 2);
    this.#updateLayout(true);
  }

  zoom(factor, anchor = this.#viewportSize.map((viewportSize, i) => (viewportSize / 2 - this.#origin[i]) / this.scale)) {
    const scale = clamp(this.scale * factor, this.#fitScale / 4, MAX_SCALE);
    this.#origin = this.#origin.map((edge, i) => edge + anchor[i] * (this.scale - scale));
    this.scale = scale;
    this.#updateLayout();
  }

  getPoint({ clientX, clientY }) {
    const { x, y } = frame.getBoundingClientRect();
    return [clientX - x, clientY - y].map((offset) => Math.floor(offset / this.scale));
  }

  contains(point, margin = 0) {
    return point.every((value, i) => value >= -margin && value < this.size[i] + margin);
  }

  clampPoint(point) {
    return point.map((value, i) => clamp(Math.floor(value), 0, this.size[i] - 1));
  }

  positionMarker(marker, point) {
    [marker.style.left, marker.style.top] = point.map((value, i) => `${(100 * (value + 0.5)) / this.size[i]}%`);
    return marker;
  }

  // Returns `point` moved by an arrow key. With Shift, the step is smaller.
  stepPoint(point, event) {
    event.preventDefault();
    const step = Math.max(1, Math.round((event.shiftKey ? 2 : 16) / this.scale));
    return point.map((value, i) => value + ARROWS[event.key][i] * step);
  }

  #moveCursor(event) {
    stage.classList.add("keyboard");
    this.positionMarker($("#cursor"), (this.#cursor = this.clampPoint(this.stepPoint(this.#cursor, event))));
    this.#origin = this.#origin.map((edge, i) => {
      const offset = this.#cursor[i] * this.scale;
      return clamp(edge + offset, MARGIN, this.#viewportSize[i] - MARGIN) - offset;
    });
    this.#updateLayout(this.#isFitted);
  }

  #pan(event, onClick) {
    const start = this.#origin;
    trackPointer(event, (next) => {
      const shift = [next.clientX - event.clientX, next.clientY - event.clientY];
      if (Math.hypot(...shift) > DRAG_THRESHOLD) stage.classList.add("panning");
      if (!stage.classList.contains("panning")) return;
      this.#origin = start.map((edge, i) => edge + shift[i]);
      this.#updateLayout();
    }, () => (stage.classList.contains("panning") ? stage.classList.remove("panning") : onClick()));
  }

  #moveDivider(fraction) {
    this.#dividerFraction = clamp(fraction, 0.01, 0.99);
    divider.ariaValueNow = Math.round(100 * this.#dividerFraction);
    divider.style.left = `${100 * this.#dividerFraction}%`;
    $("#before").style.clipPath = `inset(0 calc(100% - ${this.#dividerFraction * this.#viewportSize[0] - this.#origin[0]}px) 0 0)`;
  }

  #updateLayout(isFitted = false) {
    const sides = this.size.map((side) => side * this.scale);
    // Some of the image always stays in the viewport.
    this.#origin = this.#origin.map((edge, i) => clamp(edge, MARGIN - sides[i], this.#viewportSize[i] - MARGIN));
    this.#isFitted = isFitted;
    const [left, top, width, height] = [...this.#origin, ...sides].map((value) => `${value}px`);
    Object.assign(frame.style, { left, top, width, height });
    $("#fit").textContent = `${Math.round(100 * this.scale)}%`;
    this.#moveDivider(this.#dividerFraction);
    this.onLayout();
  }
}
