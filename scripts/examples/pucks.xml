<!-- Four pucks that slide in a plane and pass through each other. q is x and y of each in turn. -->
<mujoco model="pucks">
  <option timestep="0.02"/>

  <default>
    <joint type="slide" damping="4"/>
    <geom type="cylinder" size="0.1 0.02" mass="1" contype="0" conaffinity="0"/>
  </default>

  <worldbody>
    <body><joint axis="1 0 0"/><joint axis="0 1 0"/><geom/></body>
    <body><joint axis="1 0 0"/><joint axis="0 1 0"/><geom/></body>
    <body><joint axis="1 0 0"/><joint axis="0 1 0"/><geom/></body>
    <body><joint axis="1 0 0"/><joint axis="0 1 0"/><geom/></body>
  </worldbody>
</mujoco>
