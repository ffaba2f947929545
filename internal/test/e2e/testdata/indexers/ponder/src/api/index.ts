export { default } from "../../api.js";
