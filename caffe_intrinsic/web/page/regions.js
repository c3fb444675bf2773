// Changes to the regions of an edit state. A region has the shape of Python's `RegionState`.

const TOLERANCE_WITHIN_OBJECT = 0.4; // wider than the default, as the material cannot spread beyond the object
const POINT_FIELDS = {
  object: { include: "select_object", exclude: "exclude_object" },
  material: { include: "select", exclude: "exclude" },
};

export const hasObject = (region) => region.select_object.length > 0 || region.object_box !== null;
export const hasMaterial = (region) => region.select.length > 0;
export const isEdited = (region) =>
  Boolean(region.recolour || region.texture || region.soften_shadows) ||
  region.light_colour !== "#ffffff" ||
  region.light_strength !== 1;

// Whether a new selection may replace `region`: it has no edit, and took only clicks to make.
export const isReplaceable = (region) => !isEdited(region) && !region.mask && !region.strokes.length;

export function describeRegion(region) {
  if (hasObject(region)) return "Object";
  if (hasMaterial(region)) return "Material";
  return region.mask ? "Mask" : "Area";
}

function listSelectorTypes(region) {
  return [...(hasObject(region) ? ["object"] : []), ...(hasMaterial(region) ? ["material"] : [])];
}

// The region is the intersection of its object and material, so both must contain the point.
export function includePoint(region, point, tool) {
  const types = listSelectorTypes(region);
  for (const type of types.length ? types : [tool]) region[POINT_FIELDS[type].include].push(point);
}

export function excludePoint(region, point, tool) {
  const types = listSelectorTypes(region);
  region[POINT_FIELDS[types.includes(tool) ? tool : types[0]].exclude].push(point);
}

// Intersects the region with the `type` ("object" or "material") at its points, or stops doing so.
export function setSelector(region, type, isEnabled) {
  const { include, exclude } = POINT_FIELDS[type];
  const box = region.object_box;
  const boxCentre = box ? [[(box[0] + box[2]) >> 1, (box[1] + box[3]) >> 1]] : [];
  const points = [region.select_object, region.select, boxCentre].find((candidates) => candidates.length);
  region[include] = isEnabled ? structuredClone(points) : [];
  region[exclude] = [];
  if (type === "object") region.object_box = null;
  else if (isEnabled) region.tolerance = Math.max(region.tolerance, TOLERANCE_WITHIN_OBJECT);
}
